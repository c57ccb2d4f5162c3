"""What objects that can be picked up have in common."""

import mujoco

from mjxbigym.sim.shapes import Layer, Surface, Vector, add_slab, new_spec, set_inertia

RELIEF = 0.0003  # m; parts that would share a resting face stand this far back from it, which spares contacts


def loose_surface(friction: float = 1.0, impedance: tuple[float, float] = (0.95, 0.98), priority: int = 0) -> Surface:
    return Surface((friction, 0.005, 0.0001), 0.004, impedance, priority, strikes=Layer.MOVING)


def loose_object(mass: float, centre: Vector, inertia: Vector) -> tuple[mujoco.MjSpec, mujoco.MjsBody]:
    """A prop of one free body, to which geoms are still to be added. In a scene it goes by the prop's name.

    `inertia` is (xx, yy, zz) or (xx, yy, zz, xy, xz, yz), about the `centre` of mass.
    """
    spec = new_spec()
    body = spec.worldbody.add_body()
    body.add_freejoint()
    set_inertia(body, mass, centre, [*inertia, 0, 0, 0][:6])
    return spec, body


def add_disc(body: mujoco.MjsBody, surface: Surface, count: int, half: Vector) -> None:
    """A round base on z = 0 as `count` crossed boxes, which are not drawn."""
    for n in range(count):
        relief = RELIEF / 2 if n else 0
        add_slab(body, surface, None, (0, 0, half[2] + relief), (*half[:2], half[2] - relief), (0, 0, 180 * n / count))
