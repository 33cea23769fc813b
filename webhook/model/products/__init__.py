"""What berth knows of particular autoscalers, operators and add-ons, as data. Each entry names its source upstream."""
