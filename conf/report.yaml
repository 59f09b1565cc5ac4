defaults:
  - command
  - _self_

runs: ???  # a folder with finished runs anywhere below it

hydra:
  help:
    header: |
      Make the paper's tables from finished runs: Markdown, CSV, LaTeX, and a page with plots.

        python -m src.report runs=outputs/study output_dir=outputs/tables
