"""The common primitives under their names in mathematics."""

from expanders.ir import primitives as p

exp = p.Exp.of
log = p.Log.of
sqrt = p.Sqrt.of
rsqrt = p.Rsqrt.of
tanh = p.Tanh.of
erf = p.Erf.of
maximum = p.Maximum.of
minimum = p.Minimum.of
equal = p.Equal.of
where = p.Select.of
