"""A template process, which imports a pool's `preload` modules once and forks each of its workers.

template.py is the process. threads.py refuses what a fork would break. random_streams.py, descriptors.py,
resources.py and thread_counts.py give each worker its own of what a spawned worker would not have shared.
"""
