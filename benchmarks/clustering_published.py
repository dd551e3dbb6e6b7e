"""The parameters that turn each clustering estimator into the method as published."""

PUBLISHED_SWARM = {
    "n_particles": 100, "init": "random", "fitness": "xie-beni", "wall": 4, "local_steps": 0, "relocate_share": 0,
    "patience": None,
}  # fmt: skip
PUBLISHED_ENSEMBLE = {
    "n_base": 20, "base_sizes": "random", "min_base_clusters": 2, "base_max_iter": 300, "min_cluster_share": 0,
    "reassign": False,
}  # fmt: skip
PUBLISHED_FIREFLIES = {
    "n_generations": 100, "n_partners": None, "init": "random", "start_steps": 0, "local_steps": 0,
    "guard_two_valued": False,
}  # fmt: skip
