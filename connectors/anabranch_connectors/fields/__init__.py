"""Files of gridded fields: one reader for every format, and writers for results."""

from anabranch_connectors.fields.labels import label_suffixes, write_labels
from anabranch_connectors.fields.netcdf import open_netcdf, write_netcdf
from anabranch_connectors.fields.opening import SUFFIXES, open_fields

__all__ = ["SUFFIXES", "label_suffixes", "open_fields", "open_netcdf", "write_labels", "write_netcdf"]
