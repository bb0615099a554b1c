"""Registers the translations of `scipy.fft`."""

import scipy.fft

from rules.translations import add_translations
from rules.translations.numpy_like import FFT

add_translations("scipy.fft", scipy.fft, FFT)
