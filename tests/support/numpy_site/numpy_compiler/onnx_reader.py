"""Reads as much of an ONNX file as the stored graphs use. The numbers are those of the fields in onnx.proto."""

import struct
from collections import defaultdict
from typing import NamedTuple

import numpy as np

DTYPES = {1: np.float32, 6: np.int32, 7: np.int64, 9: np.bool_}


class Node(NamedTuple):
    op: str
    inputs: list
    outputs: list
    attributes: dict


class Graph(NamedTuple):
    nodes: list
    weights: dict
    inputs: list
    outputs: list


def read(path):
    graph = _fields(_fields(path.read_bytes())[7][0])
    weights = dict(_tensor(_fields(tensor), path.parent) for tensor in graph[5])
    inputs, outputs = ([_fields(value)[1][0].decode() for value in graph[field]] for field in (11, 12))
    return Graph([_node(_fields(node)) for node in graph[1]], weights, inputs, outputs)


def _node(node):
    inputs, outputs = ([name.decode() for name in node[field] if name] for field in (1, 2))
    attributes = {}
    for attribute in map(_fields, node[5]):
        floats = [struct.unpack("<f", value)[0] for value in attribute[2]]
        attributes[attribute[1][0].decode()] = next(iter(floats + attribute[3] + attribute[4]), attribute[8])
    return Node(node[4][0].decode(), inputs, outputs, attributes)


def _tensor(tensor, folder):
    if place := {entry[1][0]: entry[2][0].decode() for entry in map(_fields, tensor[13])}:
        content = (folder / place[b"location"]).read_bytes()[int(place[b"offset"]) :][: int(place[b"length"])]
    else:
        (content,) = tensor[9]
    return tensor[8][0].decode(), np.frombuffer(content, DTYPES[tensor[2][0]]).reshape(tensor[1])


def _fields(message):
    fields, position = defaultdict(list), 0
    while position < len(message):
        tag, position = _varint(message, position)
        if tag & 7 == 0:
            value, position = _varint(message, position)
        else:
            size, position = _varint(message, position) if tag & 7 == 2 else ({1: 8, 5: 4}[tag & 7], position)
            value, position = message[position : position + size], position + size
        fields[tag >> 3].append(value)
    return fields


def _varint(message, position):
    value = shift = 0
    while True:
        value |= (message[position] & 127) << shift
        position, shift = position + 1, shift + 7
        if message[position - 1] < 128:
            return value - (value >> 63 << 64), position
