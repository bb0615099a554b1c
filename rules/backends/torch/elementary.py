"""What the elementary functions need beyond the array API."""

import torch

exp2 = torch.exp2
fmod = torch.fmod
from_parts = torch.complex
