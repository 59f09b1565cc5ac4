schedule:  # without the rates that go with its own optimiser
  phases: [{share: 80, rendered: true}, {share: 40, lr: 0.1, freeze: 3, mined: true}]
