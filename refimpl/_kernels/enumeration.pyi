from refimpl.reference.enumeration import walk as walk
