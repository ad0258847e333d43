"""Ways to look at a syntax tree."""

from ecluse_classifiers.syntax import tree


def nodes(root, kind=tree.Node):
    """The nodes of one kind, each before those within it."""
    pending = [root]
    while pending:
        item = pending.pop()
        if isinstance(item, kind):
            yield item
        if isinstance(item, tree.Node):
            pending += [getattr(item, field) for field in reversed(item.__struct_fields__)]
        elif isinstance(item, list | tuple):
            pending += reversed(item)


def programs(root):
    """The literal name of each simple command, and `?` for what could not be read."""
    found = nodes(root, tree.Simple | tree.Unreadable)
    return [
        "?" if isinstance(node, tree.Unreadable) else node.words[0].literal
        for node in found
        if isinstance(node, tree.Unreadable) or node.words
    ]


def outline(item):
    """A compact form of a tree, without spans or empty fields. Quoted text is in quotes."""
    if isinstance(item, tree.Text):
        return repr(item.value) if item.quoted else item.value
    if isinstance(item, tree.Word):
        return f"<{' '.join(map(outline, item.parts))}>" if item.literal is None else item.literal
    if isinstance(item, tree.Simple) and not item.assignments and not item.redirects:
        return "_".join(map(outline, item.words))
    if isinstance(item, tree.Node):
        fields = [(name, getattr(item, name)) for name in item.__struct_fields__[2:]]
        shown = [name if value is True else outline(value) for name, value in fields if value]
        return f"{type(item).__name__}({' '.join(shown)})"
    if isinstance(item, list | tuple):
        return f"[{' '.join(map(outline, item))}]"
    return item
