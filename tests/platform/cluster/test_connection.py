from unittest.mock import patch

import psutil


def test_private_ray_uses_only_loopback(ray_pool):
    pids = {process.pid for process in (psutil.Process(), *psutil.Process().children(recursive=True))}
    sockets = [socket for socket in psutil.net_connections() if socket.pid in pids]
    addresses = {endpoint.ip for socket in sockets for endpoint in (socket.laddr, socket.raddr) if endpoint}
    assert addresses and addresses <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}


def test_ray_auto_init_is_disabled(ray_pool):
    from ray._private import auto_init_hook

    with patch("ray.is_initialized", return_value=False), patch("ray.init") as init:
        auto_init_hook.auto_init_ray()
    init.assert_not_called()
