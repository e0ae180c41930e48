import numpy as np

KINDS = ("depth", "segmentation", "intrinsics", "extrinsics")


def sensed(simulator, camera):
    return [simulator.render(kind + camera.removeprefix("pixels")) for kind in KINDS]


def point_cloud(depth, intrinsics, extrinsics):
    v, u = np.indices(depth.shape)
    in_camera = np.stack([u, v, np.ones_like(u)], axis=-1) @ np.linalg.inv(intrinsics).T * depth[..., None]
    return in_camera @ extrinsics[:3, :3].T + extrinsics[:3, 3]
