"""Ray: starting or joining a cluster, and distributing work over it.

- `connection`: starts a private Ray, or joins a cluster.
- `pool`: the `TaskPool` interface, and its implementation on Ray Data.
- `dispatcher`, `actor_group`: that implementation's work queue and actors.
- `serial_pool`: the implementation without Ray.
- `capacity`: the number of workers that fit in a cluster.
- `resources`: a worker's CPUs, GPUs and memory.
- `submission`: support for `ray job submit`.
- `environment`: temporary environment variables.
- `ray_compat`: every use of Ray's private API.
"""

__all__ = ["connection", "environment", "pool", "ray_compat", "resources", "serial_pool", "submission"]
