from rules.fft.transforms import (
    fft,
    fftn,
    fftshift,
    hfft,
    ifft,
    ifftn,
    ifftshift,
    ihfft,
    irfft,
    irfftn,
    rfft,
    rfftn,
)
from tests.support.samples.table import X, sample

sample(fft, X, n=4)
sample(ifft, X, norm="ortho")
sample(fftn, X)
sample(ifftn, X, (3, 2), (0, 1), "forward")
sample(rfft, X, n=4, kinds="f")
sample(irfft, X)
sample(rfftn, X, kinds="f")
sample(irfftn, X, s=(2, 3), axes=(0, 1))
sample(hfft, X, norm="ortho")
sample(ihfft, X, kinds="f")
sample(fftshift, X)
sample(ifftshift, X, axes=-1)
