"""Asks models, and gives back only answers that fit."""

from nodbot.models.asking import Models

__all__ = ["Models"]
