"""The librdkafka clients, each a program: `python -m chaos.clients.KIND BOOTSTRAP DIRECTORY NAME`.

Clients.java has their Java twins.
"""
