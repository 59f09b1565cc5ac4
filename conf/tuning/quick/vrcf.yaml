schedule:  # without the rates that go with its own optimiser
  phases: [{share: 1}]
