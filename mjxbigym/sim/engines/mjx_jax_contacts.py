"""Collision detection for MJX's JAX backend, with a broad phase that says when it ran out of room.

`mjx.collision` either tests every candidate pair, thousands here, or keeps the nearest few by bounding sphere, which
is useless among large flat panels and drops contacts silently. We cull by oriented box instead, and run MJX's own
narrow phase on what is left. That takes some of its private names, which is why the MJX version is pinned.
"""

from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx
from mujoco.mjx._src import collision_driver, constraint

from mjxbigym.sim.robot import PAD, SKIN

_SWELL = 1e-5  # m


class ContactFinder:
    """MJX's solver costs the square of the contact slots, so they are few. A third are kept for the pads."""

    def __init__(self, host_model: mujoco.MjModel, model: mjx.Model, max_contacts: int):
        self._host_model = host_model
        self._model = model
        self._max_pairs = max(max_contacts // 2, 1)  # for each combination of shapes
        self._geoms = {key: np.array(pairs)[:, :2] for key, pairs in collision_driver._geom_groups(host_model).items()}
        self._slots = {}
        for condim, room in ((SKIN.condim, 2 * max_contacts // 3), (PAD.condim, max_contacts // 3)):
            points = [self._pairs_kept(key) * _narrow_phase(key).ncon for key in self._geoms if key.condim == condim]
            self._slots[condim] = min(sum(points), max(room, 1))

    def blank_data(self) -> mjx.Data:
        """Data whose constraint rows are laid out for the contacts that `collide` keeps."""
        data = mjx.make_data(self._model)
        dim = np.repeat(list(self._slots), list(self._slots.values()))
        efc_type = constraint.make_efc_type(self._model, dim)
        address = constraint.make_efc_address(self._model, dim, efc_type)
        contact = jax.tree.map(lambda field: field[: len(dim)], data._impl.contact).replace(
            dim=dim, efc_address=address
        )
        sized = data._impl.replace(contact=contact, efc_type=efc_type, ncon=len(dim), nefc=len(efc_type))
        return data.replace(_impl=sized)

    def collide(self, model: mjx.Model, data: mjx.Data) -> tuple[mjx.Data, jax.Array]:
        """Fill in the contacts of one world. Also says whether any had to be left out."""
        found: dict[int, list[mjx.Contact]] = {condim: [] for condim in self._slots}
        overflows = []
        for key, pairs in collision_driver._contact_groups(model, data).items():
            if self._pairs_kept(key) < len(self._geoms[key]):
                pairs, overflow = _keep_nearest(pairs, self._box_gap(data, self._geoms[key]), self._max_pairs)
                overflows.append(overflow)
            narrow_phase = _narrow_phase(key)
            touch = _box_to_box if key.types == (mjx.GeomType.BOX,) * 2 else narrow_phase
            dist, pos, frame = touch(model, data, key, pairs.geom)
            points = jax.tree.map(lambda field, count=narrow_phase.ncon: jnp.repeat(field, count, axis=0), pairs)
            found[key.condim].append(points.replace(dist=dist, pos=pos, frame=frame))

        kept = []
        for condim, groups in found.items():
            contacts = _concatenate(groups)
            contacts, overflow = _keep_nearest(contacts, contacts.dist, self._slots[condim])
            kept.append(contacts)
            overflows.append(overflow)
        layout = data._impl.contact
        contact = _concatenate(kept).replace(dim=layout.dim, efc_address=layout.efc_address)
        return data.tree_replace({"_impl.contact": contact}), jnp.any(jnp.array(overflows))

    def _pairs_kept(self, key: collision_driver.FunctionKey) -> int:
        candidates = len(self._geoms[key])
        return candidates if key.types[0] == mjx.GeomType.PLANE else min(candidates, self._max_pairs)

    def _box_gap(self, data: mjx.Data, geoms: np.ndarray) -> jax.Array:
        """A lower bound on the distance within each pair: the widest gap along a face of their bounding boxes."""
        local_centre, half = np.split(self._host_model.geom_aabb.astype(np.float32), 2, axis=1)
        centre = data.geom_xpos + (data.geom_xmat * local_centre[:, None]).sum(2)
        a, b = geoms.T
        axes_a = data.geom_xmat[a]
        axes_b = data.geom_xmat[b]
        offset = centre[b] - centre[a]
        cosines = jnp.abs((axes_a[:, :, :, None] * axes_b[:, :, None, :]).sum(1))  # [pair, axis of a, axis of b]
        along_a = jnp.abs((axes_a * offset[:, :, None]).sum(1)) - half[a] - (cosines * half[b][:, None, :]).sum(2)
        along_b = jnp.abs((axes_b * offset[:, :, None]).sum(1)) - half[b] - (cosines * half[a][:, :, None]).sum(1)
        return jnp.maximum(along_a.max(1), along_b.max(1))


def _narrow_phase(key: collision_driver.FunctionKey) -> Any:
    return collision_driver._COLLISION_FUNC[key.types]


def _box_to_box(model: mjx.Model, data: mjx.Data, key: collision_driver.FunctionKey, geoms: jax.Array) -> Any:
    """MJX's routine, with two faults mended.

    It misses contacts under a micrometre deep, which is where cutlery rests, so that it chatters. It is therefore given
    slightly larger boxes. And it repeats a point to make up four, which would fill the slots.
    """
    dist, pos, frame = _narrow_phase(key)(model.replace(geom_size=model.geom_size + _SWELL), data, key, geoms)
    points = pos.reshape(len(geoms), -1, 3)
    touching = dist.reshape(len(geoms), 1, -1) < 0
    alike = touching & (abs(points[:, :, None] - points[:, None]).max(3) < _SWELL)
    return jnp.where(jnp.tril(alike, -1).any(2).ravel(), 1, dist + 2 * _SWELL), pos, frame


def _keep_nearest(contacts: mjx.Contact, distance: jax.Array, count: int) -> tuple[mjx.Contact, jax.Array]:
    _, nearest = jax.lax.top_k(-distance, count)
    return jax.tree.map(lambda field: field[nearest], contacts), jnp.sum(distance < 0) > count


def _concatenate(groups: list[mjx.Contact]) -> mjx.Contact:
    return jax.tree.map(lambda *fields: jnp.concatenate(fields), *groups)
