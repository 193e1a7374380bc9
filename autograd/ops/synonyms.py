"""Other names for the same functions."""

from __future__ import annotations

from tapegrad.autograd.interop.pytorch.torch_calls import accepting_torch
from tapegrad.autograd.ops import (
    activations,
    arithmetic,
    complex_parts,
    joining,
    reductions,
    rounding,
    shapes,
    special,
)
from tapegrad.autograd.ops import trigonometry as trig
from tapegrad.autograd.ops.publish import FUNCTIONS

acos = FUNCTIONS["acos"] = trig.arccos
acosh = FUNCTIONS["acosh"] = trig.arccosh
amax = FUNCTIONS["amax"] = accepting_torch(reductions.max, "amax")
amin = FUNCTIONS["amin"] = accepting_torch(reductions.min, "amin")
around = FUNCTIONS["around"] = rounding.round
asin = FUNCTIONS["asin"] = trig.arcsin
asinh = FUNCTIONS["asinh"] = trig.arcsinh
atan = FUNCTIONS["atan"] = trig.arctan
atan2 = FUNCTIONS["atan2"] = trig.arctan2
atanh = FUNCTIONS["atanh"] = trig.arctanh
concat = FUNCTIONS["concat"] = joining.concatenate
conj = FUNCTIONS["conj"] = complex_parts.conjugate
degrees = FUNCTIONS["degrees"] = trig.rad2deg
expit = FUNCTIONS["expit"] = activations.sigmoid
fix = FUNCTIONS["fix"] = rounding.trunc
mod = FUNCTIONS["mod"] = arithmetic.remainder
permute_dims = FUNCTIONS["permute_dims"] = shapes.transpose
pow = FUNCTIONS["pow"] = arithmetic.power
psi = FUNCTIONS["psi"] = special.digamma
radians = FUNCTIONS["radians"] = trig.deg2rad
true_divide = FUNCTIONS["true_divide"] = arithmetic.divide
