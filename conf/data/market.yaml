# Market-style sets: bounding_box_train/, query/ and bounding_box_test/.
defaults: [/data_defaults@_here_, _self_]
name: market
