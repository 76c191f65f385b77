"""What all layers stand on: arrays, pytrees, devices, limits and the checking of options."""
