"""Certified geometry of finite sets: separability, its categories, and hull decomposition."""

from sepnb.geometry.categories import Categorization, Category, categorize
from sepnb.geometry.convex import ConvexVerdict, convex_separability
from sepnb.geometry.cover import cover_count, cover_probability
from sepnb.geometry.decomposition import Decomposition, decompose
from sepnb.geometry.linear import linear_separability
from sepnb.geometry.quasi import quasi_separability
from sepnb.geometry.quasi_verdict import QuasiVerdict
from sepnb.geometry.verdict import LinearVerdict

__all__ = [
    "Categorization",
    "Category",
    "ConvexVerdict",
    "Decomposition",
    "LinearVerdict",
    "QuasiVerdict",
    "categorize",
    "convex_separability",
    "cover_count",
    "cover_probability",
    "decompose",
    "linear_separability",
    "quasi_separability",
]
