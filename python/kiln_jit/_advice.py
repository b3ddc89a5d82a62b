"""What a user of Python can do about one of the library's errors."""

_INSTALL = "pip install 'kiln-jit[cu13]' (or 'kiln-jit[cu12]', if your driver or your PyTorch is for CUDA 12)"

# For each symptom: what is missing, and the stem of the wheel that has it.
_MISSING = {
    "NVRTC was not found": ("NVRTC", "nvidia-cuda-nvrtc"),
    "there is no usable NVRTC": ("NVRTC", "nvidia-cuda-nvrtc"),
    "linking needs libnvJitLink": ("nvJitLink", "nvidia-nvjitlink"),
    "no headers of CUDA": ("CUDA's headers", "nvidia-cuda-runtime"),
    "the toolkit lacks CCCL": ("CCCL", "nvidia-cuda-cccl"),
    'source file "crt/': ("those headers", "nvidia-cuda-crt"),
}
_HINTS = {
    "<...>\n": 'A template needs its arguments, as in program.kernel("name", x.dtype).',
    "array as written": "A Tuner takes that as writes=.",
}


def _installed(stem: str) -> str | None:
    from importlib import metadata

    for name in stem, f"{stem}-cu12":
        try:
            return f"{name} {metadata.version(name)}"
        except metadata.PackageNotFoundError:
            pass
    return None


def advice_for(message: str) -> str | None:
    for symptom, (what, stem) in _MISSING.items():
        if symptom in message:
            wheel = _installed(stem)
            return (
                f"{wheel} is installed; `kiln doctor` says why it is not used."
                if wheel
                else f"To get {what}: {_INSTALL}"
            )
    return next((hint for symptom, hint in _HINTS.items() if symptom in message), None)
