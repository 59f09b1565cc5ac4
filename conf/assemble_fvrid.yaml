defaults:
  - command
  - _self_

index: ???  # FVRID.csv or FVRID_Label.csv
veriwild: ???
vehicle1m: ???

hydra:
  help:
    header: |
      Copy FVRID's images out of VERI-Wild and Vehicle-1M. Run the same command again to continue.

        python -m src.assemble_fvrid index=FVRID.csv veriwild=VERI-Wild vehicle1m=Vehicle-1M output_dir=data/fvrid
