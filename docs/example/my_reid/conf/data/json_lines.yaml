defaults: [/data_defaults@_here_, _self_]
name: json_lines
