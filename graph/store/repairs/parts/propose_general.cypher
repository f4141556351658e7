// A draft `general` that stands for other procedures is proposed once two of them have worked.
WITH general, [(general)-[:LEARNED_FROM]->(one) WHERE one.successes > 0 | one.key] AS worked
WITH general, worked WHERE size(worked) > 1
SET general.state = 'proposed', general.listed = true, general.draft = null
