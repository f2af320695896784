"""Runs as the warm Python starts. It has the forker run the daemon or the indexer, and ends as that process does."""

import os
import sys

is_daemon = sys.orig_argv[1:4] == ["-P", "-m", "agentd.daemon"]
if is_daemon or sys.orig_argv[1:4] == ["-P", "-m", "agentd.codebase.indexer"]:
    import _socket
    import marshal

    files = [int(name) for name in os.listdir("/proc/self/fd") if os.path.lexists(f"/proc/self/fd/{name}")]
    request = marshal.dumps((sys.orig_argv[3:], dict(os.environ), os.getcwd(), os.umask(0), files))
    rights = b"".join(number.to_bytes(4, sys.byteorder) for number in files)
    forker = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
    try:
        forker.connect(os.path.join(sys.prefix, "socket"))
        forker.sendmsg([request], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, rights)])
        for number in files if is_daemon else ():  # The client waits until the daemon's pipe is closed.
            os.close(number)
        os._exit(forker.recv(1)[0])
    except (OSError, IndexError):
        # Python would ignore the error and start the daemon cold. The client shows what is printed here.
        os.write(1, b"the tests' forker has ended\nIts traceback is in the output of the first test that failed.")
        os._exit(1)
