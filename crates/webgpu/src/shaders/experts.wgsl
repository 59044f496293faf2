// Points a mat-vec or a mat-mul at an expert. Its rows are then members: the slots of all entries, one after another.

{% if experts %}
const USED = {{ experts.used }}u;
// How many members share a row of the input.
const COPIES = {{ experts.copies }}u;

// Where the expert starts among the quads of all.
var<private> expert_quad: u32;

// A dispatch has only the piece of the matrices that one binding holds.
fn is_in_piece(quad: u32) -> bool {
  return expert_quad + arguments.offset0 + quad < arguments.piece_quads;
}

// Returns whether the piece has any of the expert's quads.
fn enter(expert: u32) -> bool {
  expert_quad = expert * arguments.expert_quads;
  return expert * arguments.expert_quads + arguments.offset0 + arguments.quads0 - 1u
    < arguments.piece_quads + arguments.quads0 - 1u;
}

{% if experts.are_gathered %}
// As `gather.wgsl` leaves them.
var<storage> members: array<u32>;
var<private> first_member: u32;

// Returns how many members the expert has.
fn enter_expert(expert: u32) -> u32 {
  first_member = expert * (header.rows + 1u) + 1u;
  return select(0u, members[expert * (header.rows + 1u)], enter(expert));
}

fn row_of(token: u32) -> u32 {
  return members[first_member + token];
}
{% else %}
var<workgroup> chosen: u32;

fn enter_member(member: u32, thread: u32) -> bool {
  if thread == 0u {
    let slot = member % USED;
    chosen = u32(arena[arguments.route + member / USED * ((USED + 1u) / 2u) + slot / 2u][slot % 2u * 2u]);
  }
  return enter(workgroupUniformLoad(&chosen));
}
{% endif %}
{% else %}
fn row_of(token: u32) -> u32 {
  return token;
}
{% endif %}
