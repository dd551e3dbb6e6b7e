"""Finding and mending faults in readings that are on the grid."""
