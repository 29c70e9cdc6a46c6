#define ELASTICMVS_TARGET avx512
#include "lanes_avx512.h"
#include "rows.h"
