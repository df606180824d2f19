"""The store of many machines. All of it is in the schema `nodbot` of one database."""

from nodbot.cluster.postgres.store import PostgresStore

__all__ = ["PostgresStore"]
