"""Lavapipe, a Vulkan device made of software, under the validation layers. Their first message ends the process."""

import sys
from pathlib import Path

import pytest
from cli.brasa import Brasa
from cli.conftest import tiny  # noqa: F401

SHARE = Path(sys.prefix) / "share" / "vulkan"


@pytest.fixture
def brasa(build, tmp_path):
    if sys.platform != "linux":
        pytest.skip("lavapipe is packaged for Linux only")
    brasa = Brasa(build, tmp_path / "home")
    brasa.environment |= {
        "VK_DRIVER_FILES": str(next(SHARE.glob("icd.d/lvp_icd.*.json"))),
        "VK_LAYER_PATH": str(SHARE / "explicit_layer.d"),
        "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
        "VK_KHRONOS_VALIDATION_VALIDATE_SYNC": "true",
        "VK_KHRONOS_VALIDATION_REPORT_FLAGS": "error,warn",
        "VK_KHRONOS_VALIDATION_DEBUG_ACTION": "VK_DBG_LAYER_ACTION_LOG_MSG,VK_DBG_LAYER_ACTION_BREAK",
        "MESA_SHADER_CACHE_DIR": str(build / "lavapipe"),
        "LLAMA_ARG_DEVICE": "Vulkan0",
    }
    return brasa
