// The activation functions. Some GPUs return NaN where an exponential overflows, so every exponent is bounded.

fn sigmoid(x: vec4f) -> vec4f {
  return 1.0 / (1.0 + exp(min(-x, vec4f(80.0))));
}

// Near zero, a quotient of exponentials would lose most of its digits.
fn hyperbolic_tangent(x: vec4f) -> vec4f {
  let square = x * x;
  let series = x * (1.0 + square * (-1.0 / 3.0 + square * (2.0 / 15.0 - square * (17.0 / 315.0))));
  let bounded = select(2.0 * sigmoid(2.0 * x) - 1.0, series, square < vec4f(0.04));
  // An infinity or a NaN stays as it is, or a cap on the logits would hide it.
  return select(bounded, x, (bitcast<vec4u>(x) & vec4u(0x7f800000u)) == vec4u(0x7f800000u));
}

fn identity(x: vec4f) -> vec4f {
  return x;
}

// `max` might drop a NaN.
fn relu(x: vec4f) -> vec4f {
  return select(x, vec4f(), x < vec4f());
}

fn silu(x: vec4f) -> vec4f {
  return x * sigmoid(x);
}

fn gelu(x: vec4f) -> vec4f {
  let near = clamp(x, vec4f(-20.0), vec4f(20.0));
  return x * sigmoid(1.5957691216 * (near + 0.044715 * near * near * near));
}

// The error function as Abramowitz and Stegun give it (7.1.26), within 1.5e-7.
fn exact_gelu(x: vec4f) -> vec4f {
  let z = min(abs(x), vec4f(12.0)) * 0.7071067812;
  let t = 1.0 / (1.0 + 0.3275911 * z);
  let series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
  let tail = 0.5 * series * exp(-z * z);
  return x * select(tail, 1.0 - tail, x > vec4f());
}

// gpt-oss's gate, which also changes its factor.
fn clamped_swiglu(x: vec4f, factor: vec4f) -> vec4f {
  let gate = select(x, vec4f(7.0), x > vec4f(7.0));
  return gate * sigmoid(1.702 * gate) * (select(factor, 7.0 * sign(factor), abs(factor) > vec4f(7.0)) + 1.0);
}

// Near 1, a GPU's logarithm has a large relative error, which a rate would multiply. So a series takes over there.
fn softplus(x: f32) -> f32 {
  let small = exp(-abs(x));
  let series = small * (1.0 - small * (0.5 - small * (1.0 / 3.0 - small * 0.25)));
  return max(x, 0.0) + select(log(1.0 + small), series, small < 0.05);
}
