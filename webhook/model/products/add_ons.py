"""Lists the add-ons that make a node usable, by advertising a resource or by removing a startup taint."""

from typing import NamedTuple


class AddOn(NamedTuple):
    name: str
    pod_names: tuple[str, ...]  # its pods' names hold one of these
    resources: tuple[str, ...] = ()  # prefixes of the resources that it advertises
    taint: str = ""


ADD_ONS = (
    AddOn("NVIDIA's device plugin", ("nvidia-device-plugin", "nvidia-gpu-device-plugin", "nvdp"), ("nvidia.com/",)),
    AddOn("AMD's device plugin", ("amdgpu-device-plugin", "amd-gpu-device-plugin"), ("amd.com/",)),
    AddOn("Intel's GPU plugin", ("intel-gpu-plugin",), ("gpu.intel.com/",)),
    AddOn("the Neuron device plugin", ("neuron-device-plugin",), ("aws.amazon.com/neuron",)),
    AddOn("the EFA device plugin", ("efa-k8s-device-plugin",), ("vpc.amazonaws.com/efa",)),
    AddOn("KubeVirt's virt-handler", ("virt-handler",), ("devices.kubevirt.io/",)),
    AddOn(
        "the cloud controller manager",
        ("cloud-controller", "cloud-node-manager", "vsphere-cpi", "-ccm"),
        taint="node.cloudprovider.kubernetes.io/uninitialized",
    ),
    AddOn("Cilium's agent", ("cilium",), taint="node.cilium.io/agent-not-ready"),
    AddOn("the EBS CSI driver", ("ebs-csi-node",), taint="ebs.csi.aws.com/agent-not-ready"),
    AddOn("the EFS CSI driver", ("efs-csi-node",), taint="efs.csi.aws.com/agent-not-ready"),
)
BY_TAINT = {add_on.taint: add_on for add_on in ADD_ONS if add_on.taint}
_ANY_DEVICE_PLUGIN = AddOn("a device plugin", ("device-plugin",))


def advertiser_of(resource: str) -> AddOn:
    return next((add_on for add_on in ADD_ONS if resource.startswith(add_on.resources)), _ANY_DEVICE_PLUGIN)
