"""Peaks and background of a spectrum: a Dirichlet process and a Pólya tree, in pure JAX.

Equation numbers are those of Barat and Dautremer.
"""
