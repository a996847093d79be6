# frozen_string_literal: true

# Takes a record, which has to be committed by the time that it runs.
class ShipJob < ApplicationJob
  def perform(order) = note(order.item)
end
