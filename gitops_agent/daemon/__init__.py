"""The agent that runs for months: timers, watches, a queue and leader election around the same pipeline."""
