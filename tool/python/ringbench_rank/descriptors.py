"""The open files that the worker hands to the server (tool/impl/python_server.cpp).

Descriptor 4 is the archive that this package is imported from.
"""

WORKER_SOCKET = 3
INPUTS = 5
OUTPUTS = 6
