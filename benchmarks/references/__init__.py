"""The methods that the two papers compare with, each written from its own paper, for data in memory.

Each takes samples in rows and the number of clusters, and returns labels. Row i of a coefficient matrix
expresses sample i.
"""

from benchmarks.references.least_squares import l2_graph, lsr
from benchmarks.references.local import lsa
from benchmarks.references.low_rank import lrr, lrsc
from benchmarks.references.sparse import s3c, ssc
from benchmarks.references.trace_lasso import cass

REFERENCES = {method.__name__: method for method in (cass, l2_graph, lrr, lrsc, lsa, lsr, s3c, ssc)}
