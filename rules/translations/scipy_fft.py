"""The functions of `scipy.fft`."""

import scipy.fft

from rules.translations import add_keys
from rules.translations.numpy_like import FFT

add_keys("scipy.fft", scipy.fft, FFT)
