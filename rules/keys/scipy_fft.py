"""The functions of `scipy.fft`."""

import scipy.fft

from rules.keys import add_keys
from rules.keys.numpy_like import FFT

add_keys("scipy.fft", scipy.fft, FFT)
