"""One module per probe, each with `run(request: Request) -> Outcome`."""
