// Carries out the recovery pool's rulings.
//> fenced
  AND t.state = 'recovering'
//> decide
