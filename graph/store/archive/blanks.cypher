// The numbers of the nodes that were made for a run that is coming back.
CALL {
  //> in_passage
  MATCH (r)-[:HAS_RECEIPT]->(receipt)
  RETURN max(ID(r)) AS node, collect(receipt.nodes) AS receipts
}
RETURN node, receipts
