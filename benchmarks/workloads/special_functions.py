import jax
import jax.scipy.special
import torch

from benchmarks.workloads.table import positive_vector, vector, workload
from rules.special import erf, expit, gammaln, log_ndtr, softplus

workload("erf, 4M", vector, erf, torch.erf, jax.scipy.special.erf)
workload("gammaln, 4M", positive_vector, gammaln, torch.lgamma, jax.scipy.special.gammaln)
workload("expit, 4M", vector, expit, torch.sigmoid, jax.nn.sigmoid, targets=(0.85, 0.8))
workload("softplus, 4M", vector, softplus, torch.nn.functional.softplus, jax.nn.softplus)
workload("log_ndtr, 4M", vector, log_ndtr, torch.special.log_ndtr, jax.scipy.special.log_ndtr)
