"""What methods are called in tables and legends: by their labels, or by the settings that tell them apart."""

from collections.abc import Mapping, Sequence
from typing import Any

from mjxbigym.results.records import Entry
from mjxbigym.runtime.identity import differing_keys

_MOST_SETTINGS = 4  # in one name
_NO_PART_OF_A_METHOD = (
    *("task", "seed", "label", "out", "platform", "devices", "wandb", "dry_run", "on_change", "keep_resume"),
    *("max_contacts", "demos.path", "agent.samples_per_pass"),
)


def method_names(entries: Sequence[Entry]) -> dict[str, str]:
    """Name each method. Two share a name only if they have one label and no task in common."""
    names = {entry.method: entry.method for entry in entries}
    trained = {entry.method: entry for entry in sorted(entries, key=lambda e: e.label or "") if _training(entry)}
    alike: dict[str, list[Entry]] = {}
    for entry in trained.values():
        alike.setdefault(_name(entry, []), []).append(entry)
    for name, group in alike.items():
        methods = {entry.method for entry in group}
        cells = {(entry.task, entry.method) for entry in entries if entry.method in methods}
        is_one_column = group[0].label and len(cells) == len({task for task, _ in cells}) and name not in names
        names |= dict.fromkeys(methods, name) if is_one_column else _told_apart(group, taken=names)
    return names


def _told_apart(group: Sequence[Entry], taken: Mapping[str, str]) -> dict[str, str]:
    """Where the settings shown are not enough, the digest of the recipe follows."""
    settings = [_settings(entry) for entry in group]
    differing = [
        key
        for own in settings
        for other in settings
        for key in differing_keys(own, other)
        if key in own and key in other
    ]
    keys = list(dict.fromkeys(differing))[:_MOST_SETTINGS]
    shown = [[f"{key.removeprefix('agent.')}={own[key]}" for key in keys if key in own] for own in settings]
    names = {}
    for entry, parts in zip(group, shown, strict=True):
        is_clear = shown.count(parts) == 1 and _name(entry, parts) not in taken
        names[entry.method] = _name(entry, parts if is_clear else [*parts, entry.method.rpartition("-")[2].rstrip(")")])
    return names


def _name(entry: Entry, parts: list[str]) -> str:
    if entry.label:
        return f"{entry.label} ({', '.join(parts)})" if parts else entry.label
    config = _training(entry)["config"]
    return f"{config['agent']['name']} ({', '.join([config['preset'], *parts])})"


def _training(entry: Entry) -> dict[str, Any]:
    return entry.provenance.get("training", {})


def _settings(entry: Entry) -> dict[str, Any]:
    """Return those of its training by dotted key. Data goes by what made it, and not by where it lay."""
    training = _training(entry)
    config = training["config"] | {
        "rollouts": "+".join(sorted({source["agent"] for source in training["rollouts"]})) or "none",
        "init_from": (training.get("init_from") or {}).get("agent", "none"),
    }
    config["trained with perturb"] = config.pop("perturb", "none")
    flat: dict[str, Any] = {}
    for key, value in config.items():
        if key not in _NO_PART_OF_A_METHOD:
            flat |= {f"{key}.{inner}": own for inner, own in value.items()} if isinstance(value, dict) else {key: value}
    return {key: value for key, value in flat.items() if key not in _NO_PART_OF_A_METHOD}
