# FVRID, the paper's data. root holds FVRID_syn/, FVRID_real/ and FVRID_clear/.
defaults: [/data_defaults@_here_, _self_]
name: fvrid
