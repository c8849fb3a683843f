"""Small logic files of our own making, in each of Tensile's forms."""

import yaml

PROBLEM_TYPE = {"OperationType": "GEMM", "DataType": 4, "TransposeA": True, "TotalIndices": 4}


def solution(tile, **more):
    return {"SolutionIndex": 99, "SolutionNameMin": f"MT{tile}", "MacroTile0": tile, **more}


def logic(solutions, rows, *tail, form="list", architecture="gfx942", problem_type=PROBLEM_TYPE, **more):
    """`rows` holds (size, solution, speed). In the list form, `tail` is what follows the table."""
    table = [[list(size), [number, speed]] for size, number, speed in rows]
    if form == "list":
        head = [{"MinimumRequiredVersion": "4.33.0"}, "schedule", architecture, ["Device 0049"]]
        return [*head, problem_type, solutions, [2, 3, 0, 1], table, *(tail or [None])]
    head = {"MinimumRequiredVersion": "5.0.0", "ArchitectureName": architecture, "ProblemType": problem_type}
    if form == "lite":
        return {**head, "Solutions": solutions, "ExactLogic": table, "LibraryType": "GridBased", **more}
    library = {"indexOrder": [2, 3, 0, 1], "table": table, "distance": "Manhattan"}
    return {**head, "Solutions": solutions, "LibraryType": "Matching", "Library": library, **more}


def save(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(document, sort_keys=False, default_flow_style=None))
    return path


def load(path):
    return yaml.load(path.read_text(), yaml.CSafeLoader)


def winners(document):
    """Each size's solution, without its number or name, and its speed."""
    if isinstance(document, list):
        solutions, table = document[5], document[7]
    else:
        solutions, table = document["Solutions"], document.get("ExactLogic") or document["Library"]["table"]
    labels = ("SolutionIndex", "SolutionNameMin")
    return {
        tuple(size[:4]): ({key: value for key, value in solutions[number].items() if key not in labels}, speed)
        for size, (number, speed) in table or []
    }
