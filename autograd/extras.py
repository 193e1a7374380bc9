from tapegrad.autograd.anomaly import AnomalyError, detect_anomaly
from tapegrad.autograd.checkpoint import checkpoint
from tapegrad.autograd.jacobians import hessian, jacobian, jvp, vjp
from tapegrad.autograd.primitive import primitive
from tapegrad.autograd.vmap import vmap

__all__ = ["AnomalyError", "checkpoint", "detect_anomaly", "hessian", "jacobian", "jvp", "primitive", "vjp", "vmap"]
