// What matches some words best. Failures with one signature count as one, the latest.
CALL db.idx.fulltext.queryNodes('Memo', $search) YIELD node AS m, score
WITH m, score WHERE NOT m:Procedure OR m.listed OR m.planned > 0
WITH m, score ORDER BY m.at DESC
WITH CASE WHEN m:Failure THEN m.signature WHEN m:Procedure THEN 'p ' + m.id ELSE m.id END AS topic,
  collect(m) AS alike, max(score) AS score
WITH alike, score, alike[0] AS m
WITH size(alike) AS times, score, m, size([word IN $words WHERE m.terms CONTAINS word]) AS matched
ORDER BY matched DESC, score DESC, m.at DESC LIMIT $limit
//> recollection
