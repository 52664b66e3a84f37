"""Everything between a Python call and a launch, on a GPU or on the CPU."""
