# Every run writes metrics.csv. This option adds nothing to that, so nothing leaves the machine.
{}
