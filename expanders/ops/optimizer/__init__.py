"""Optimiser steps, most of which write their inputs."""
